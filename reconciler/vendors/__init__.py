"""Other products' formats and APIs, each as a translation to our own model."""
