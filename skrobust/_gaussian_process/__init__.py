"""Kernels, marginal likelihoods, Bayesian ridge regression and posterior variances."""
