"""The network of Xu, Ma and Sun, and the baselines of their Table 1."""
