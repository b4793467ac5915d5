"""Each score of people and related tables in one line."""

MEANINGS = {
    "orphans": "Synthetic rows whose key names no parent.",
    "children_error": "The largest gap between the real and the synthetic distribution of a "
    "parent's number of rows, in percent, in the worst table.",
    "column_error": "The same for every other column, as a mean.",
    "ancestor_error": "Mean error of the correlations between rows and their ancestors, in "
    "percent, weighted by their strength.",
    "succession_error": "The same between each row and the one before it.",
    "person_membership_auc": "Chance that a training person lies nearer to a synthetic one than "
    "a held-out person does. 0.5 shows nothing.",
    "person_membership_auc_low": "The lower end of its 99% interval.",
    "near_copies": "Share of training people to whom a synthetic person is three times as near as "
    "any other real one.",
    "near_copies_holdout": "The same share of held-out people, which is what chance gives.",
}
MEANINGS |= {f"generator.{key}": meaning for key, meaning in MEANINGS.items()}
