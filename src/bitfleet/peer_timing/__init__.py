"""Times and scores a model beside other classifiers."""
