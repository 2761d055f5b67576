"""Getting to pairs and votes: from folders of audio, speech systems, past listening tests and new ones."""
