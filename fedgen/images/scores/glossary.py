"""Each score of an image generator in one line."""

MEANINGS = {
    "generator.emd": "Distance between the pixel values of a real and a generated image of one "
    "class, from 0 to 2. It ignores where pixels are, and real images differ too.",
    "generator.judge_accuracy": "The judge's own accuracy on unseen real images.",
    "generator.classifier_score": "Share of samples that the judge gives the requested label. "
    "One image a class would score 1, so read it with CAS and recall.",
    "generator.frechet_distance": "Distance between real and generated images in the judge's "
    "features. Lower is better. It is not FID, and compares only under one judge.",
    "generator.precision": "Share of samples that lie among real images in the judge's features.",
    "generator.recall": "Share of real images that lie among the samples. Low: little variety.",
}
