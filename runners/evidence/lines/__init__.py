"""Which of the changed lines the tests ran."""
