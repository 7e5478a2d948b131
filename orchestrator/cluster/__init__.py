"""Ray and Ray Tune: where the bundles run."""
