"""Rules about test code that will rot."""
