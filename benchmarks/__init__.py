"""Each benchmark runs ours and a baseline in turn on the same work, and checks that their outputs agree."""
