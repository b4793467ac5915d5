"""Each score of a synthetic table in one line."""

SCORES = {
    "shape_error": "How far the columns' distributions are from the real ones. 0 is best.",
    "trend_error": "The same for pairs of columns. 0 is best.",
    "detection_auc": "How well XGBoost tells synthetic rows from real ones. 0.5 is best.",
    "discriminability": "How unsure XGBoost is whether a row is real. 100 is best.",
    "tstr_auc": "AUC for the target on real rows, after training on synthetic ones.",
    "tstr_accuracy": "Accuracy for the target, after training on synthetic rows.",
    "tstr_macro_f1": "Macro F1 for the target, after training on synthetic rows.",
    "tstr_r2": "R2 for the target on real rows, after training on synthetic ones.",
    "trtr_auc": "The AUC after training on real rows: the mark to reach.",
    "trtr_accuracy": "The accuracy after training on real rows.",
    "trtr_macro_f1": "The macro F1 after training on real rows.",
    "trtr_r2": "The R2 after training on real rows: the mark to reach.",
    "exact_copies": "Share of synthetic rows that equal a training row.",
    "holdout_copies": "Share of holdout rows that do: what chance alone gives.",
    "near_copy_share": "Share of synthetic rows three times nearer to one training row than to "
    "any other.",
    "near_copy_chance": "Share of training rows that are so near to another: what chance gives.",
    "excess_copies": "Share of synthetic rows that are copies or near copies, beyond chance.",
    "dcr_synthetic": "Median distance from a synthetic row to the closest training row.",
    "dcr_holdout": "The same from a holdout row. A much smaller one above means memorising.",
    "dcr_nearer_train": "Share of synthetic rows nearer to the training rows than to the "
    "holdout. About 0.5 is good; well above it means memorising.",
    "membership_auc": "How well an attacker tells training rows from holdout rows. 0.5 is chance.",
    "membership_auc_low": "The lower end of its 99% confidence interval.",
    "membership_auc_high": "The upper end.",
    "membership_precision": "Share of the attacker's surest guesses that are right. 0.5 is chance.",
    "membership_precision_low": "The lower end of its 99% confidence interval.",
    "membership_precision_high": "The upper end.",
    "membership_leak": "1 if either interval lies above 0.5, and else 0.",
    "resemblance": "Likeness of distributions and associations. 100 is best.",
    "utility": "Predicting each column from synthetic rows, as a percentage of doing so from real.",
    "privacy": "How much less an attacker infers about hidden columns than from real rows, "
    "0 to 100. Any faithful table scores low here, so never read it alone.",
    "final": "The mean of resemblance, discriminability, utility and privacy.",
}

# These come from the counts of all sites together.
_WORST = {
    "worst_column_error": "The largest error of any one column. 0 is best.",
    "worst_pair_error": "The largest error of any pair of columns. 0 is best.",
}

# `fedgen evaluate` gives the keys as they are, and a run puts its stage before them.
MEANINGS = {
    stage + key: text for stage in ("", "generator.") for key, text in (SCORES | _WORST).items()
}
