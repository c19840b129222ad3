from evaluation.dataset_files import write_image  # noqa: F401
