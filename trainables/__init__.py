"""How one model trains and predicts. Only `tune` and `shipment` import Ray; `metrics` scikit-learn."""
