"""What only the stochastic Gauss–Newton paper uses."""
