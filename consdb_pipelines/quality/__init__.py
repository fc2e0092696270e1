"""Great Expectations suites on the values of a night's rows. They only read."""
