"""Trains a classifier of irises, and saves it as irises.json."""

from sklearn.datasets import load_iris
from xgboost import XGBClassifier

measurements, species = load_iris(return_X_y=True)
model = XGBClassifier(n_estimators=20).fit(measurements, species)
model.save_model("irises.json")
