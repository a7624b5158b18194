"""Speed and memory against peers, and the plain reference networks."""
