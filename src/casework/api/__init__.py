"""The REST API as data, shared by the server that offers it and the clients that call it."""
