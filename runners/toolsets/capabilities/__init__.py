"""What a coder can lease for one turn: a browser, an Android device, a Windows host."""
