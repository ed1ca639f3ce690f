"""The default model's loss on real tables, beside gradient boosting on its defaults.

python benchmarks/tables.py [design] [report] [--rows 3000] [--splits 3] [--first-seed 0] [--keep FILE]

The default was designed on the first set of tables; the second was only run to report. Each split trains on 70% of a
table, up to --rows, and tests on up to 5,000 of the rest. The loss is RMSE, 1 − AUC, or for many classes the error.
--keep holds the peers' losses from one run to the next.
"""

import argparse
import json
import time
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.stats import gmean
from sklearn.datasets import load_breast_cancer, load_diabetes
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.metrics import roc_auc_score, root_mean_squared_error
from sklearn.model_selection import train_test_split
from timing import DATA

from mercer.io import read
from mercer.tuning import tune

CLASSES, QUANTITY = "classification", "regression"
TABLES = {
    "design": {
        "adult": ("tables/adult.csv.xz", CLASSES, {}),
        "german": ("tables/german.csv.xz", CLASSES, {}),
        "heart disease": ("wild/SAheart.data", CLASSES, {}),
        "ijcnn1": ("bench/ijcnn1.mat", CLASSES, {}),
        "cover type": ("bench/covtype_15120.csv.xz", CLASSES, {"drop": ["Id"]}),
        "bikeshare": ("tables/bikeshare.csv.xz", QUANTITY, {}),
        "abalone": ("bench/abalone.csv", QUANTITY, {}),
        "red wine": ("wild/winequality-red.csv", QUANTITY, {}),
        "heating load": ("wild/ENB2012_data.xlsx", QUANTITY, {"target": "Y1", "drop": ["Y2"]}),
        "diabetes progress": (load_diabetes, QUANTITY, {}),
    },
    "report": {
        "bank": ("tables/bank.csv.xz", CLASSES, {}),
        "credit approval": ("wild/credit_approval.arff", CLASSES, {}),
        "pima": ("classic/diabetes_scaled.mat", CLASSES, {}),
        "late flights": ("large/nycflights13.npz", CLASSES, {"variable": "X", "target": "y"}),
        "breast cancer": (load_breast_cancer, CLASSES, {}),
        "activities": ("large/hapt.npz", CLASSES, {"variable": "X", "target": "y"}),
        "wage": ("tables/wage.csv.xz", QUANTITY, {}),
        "hotel": ("tables/hotel.csv.xz", QUANTITY, {}),
        "california": ("bench/cal_housing.data.xz", QUANTITY, {}),
        "white wine": ("wild/winequality-white.csv", QUANTITY, {}),
    },
}


def load(source, options):
    if callable(source):
        return source(return_X_y=True, as_frame=True)
    data = read(DATA / source, **options)
    return pd.DataFrame(data.features).rename(columns=str), data.target


def splits(table, most_rows, seeds):
    """For each seed, the training rows, the test rows, and the targets of each."""
    source, task, options = table
    X, y = load(source, options)
    y = np.unique(y, return_inverse=True)[1] if task == CLASSES else np.asarray(y, float)
    n_train = min(int(0.7 * len(y)), most_rows)
    sizes = {
        "train_size": n_train,
        "test_size": min(len(y) - n_train, 5000),
        "stratify": y if task == CLASSES else None,
    }
    return [train_test_split(X, y, random_state=seed, **sizes) for seed in seeds]


def loss(model, task, X, y):
    if task == QUANTITY:
        return root_mean_squared_error(y, model.predict(X))
    if len(model.classes_) == 2:
        return 1 - roc_auc_score(y, model.predict_proba(X)[:, 1])
    return np.mean(np.ravel(model.predict(X)) != y)


def boosting(task, X, new, y):
    kinds = {name: pd.CategoricalDtype(X[name].dropna().unique()[:255]) for name in X.select_dtypes("str")}
    X, new = (part.assign(**{c: part[c].where(part[c].isin(kinds[c].categories)) for c in kinds}) for part in (X, new))
    model = HistGradientBoostingClassifier if task == CLASSES else HistGradientBoostingRegressor
    return model(random_state=0).fit(X.astype(kinds), y), new.astype(kinds)


def catboost(task, X, new, y):
    from catboost import CatBoostClassifier, CatBoostRegressor

    text = list(X.select_dtypes("str"))
    X, new = (part.fillna(dict.fromkeys(text, "")) for part in (X, new))
    model = CatBoostClassifier if task == CLASSES else CatBoostRegressor
    return model(verbose=0, allow_writing_files=False, cat_features=text).fit(X, y), new


def mercer(task, X, new, y):
    return tune(X, y, task=task, estimate="none").model, new


def measure(contender, task, parts):
    """The mean loss and seconds over the splits."""
    start, losses = time.perf_counter(), []
    for X, new, y, truth in parts:
        model, new = contender(task, X, new, y)
        losses.append(loss(model, task, new, truth))
    return float(np.mean(losses)), (time.perf_counter() - start) / len(parts)


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("sets", nargs="*", default=list(TABLES))
    parser.add_argument("--rows", type=int, default=3000)
    parser.add_argument("--splits", type=int, default=3)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--keep", type=Path)
    asked = parser.parse_args()
    kept = json.loads(asked.keep.read_text()) if asked.keep and asked.keep.exists() else {}
    seeds = range(asked.first_seed, asked.first_seed + asked.splits)
    for which in asked.sets:
        print(
            f"\n| {which} | Rows | Mercer | Seconds | Over HistGradientBoosting | Over CatBoost |\n"
            + "| --- " * 6
            + "|"
        )
        ratios = []
        for name, table in TABLES[which].items():
            parts, key = splits(table, asked.rows, seeds), f"{name} {asked.rows} {seeds}"
            if key not in kept:
                kept[key] = [measure(peer, table[1], parts)[0] for peer in (boosting, catboost)]
                if asked.keep:
                    asked.keep.write_text(json.dumps(kept))
            ours, seconds = measure(mercer, table[1], parts)
            ratios.append(ours / np.array(kept[key]))
            cells = f"{len(parts[0][0]):,} | {ours:.4g} | {seconds:.1f} | {ratios[-1][0]:.3f} | {ratios[-1][1]:.3f}"
            print(f"| {name} | {cells} |", flush=True)
        print("| Geometric mean | | | | {:.3f} | {:.3f} |".format(*gmean(ratios)))


if __name__ == "__main__":
    main()
