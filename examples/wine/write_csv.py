"""Writes the Wine data (Forina et al., UCI repository), which scikit-learn ships, as wine.csv."""

from pathlib import Path

from sklearn.datasets import load_wine

wine = load_wine(as_frame=True)
table = wine.data.assign(cultivar=wine.target_names[wine.target])
table.to_csv(Path(__file__).with_name("wine.csv"), index=False)
