"""Analysis in separate processes, so that no file under review can take the server down."""
