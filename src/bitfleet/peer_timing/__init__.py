"""Times a model beside other engines on the same network, or beside other classifiers."""
