"""How one model trains and predicts. Only `tune` imports Ray, and only `metrics` scikit-learn."""
