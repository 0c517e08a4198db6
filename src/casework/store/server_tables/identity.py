"""People, their sign-in and their organizations' secrets."""
