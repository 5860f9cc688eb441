"""The network and the statements of the stochastic Gauss–Newton paper, printed and corrected."""
