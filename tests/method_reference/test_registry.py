import pytest

from bitfleet.errors import BitfleetError
from bitfleet.method_reference import DEFAULT_METHOD, METHODS, find_method, method_names
from bitfleet.runtime import native


def test_the_c_library_has_exactly_the_native_methods():
    assert method_names("native") == native.METHODS
    assert all(("native" in method.engines) == bool(method.native_cost) for method in METHODS.values())


def test_every_setting_of_the_c_library_belongs_to_a_method():
    fields = {name for name, _ in native.ffi.typeof("bf_settings").fields}
    assert fields == {name for method in METHODS.values() for name in method.settings}


def test_the_default_runs_in_every_engine():
    assert set(find_method(DEFAULT_METHOD).engines) == {"native", "torch", "graph"}


def test_an_unknown_method_is_an_error_and_is_never_priced():
    with pytest.raises(BitfleetError, match="did you mean 'prior-norm'"):
        find_method("prior_norm")
    with pytest.raises(BitfleetError, match="tent does not run in an exported graph"):
        find_method("tent", "graph")
    with pytest.raises(BitfleetError, match="no device profile can price it"):
        _ = find_method("cotta").cost
