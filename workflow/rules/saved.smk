
rule saved_embeddings:
    """Take a verifier's embeddings from a file."""
    input:
        faces=OUT / "work/faces/{dataset}.parquet",
        stamps=lambda wildcards: stamps(f"embeddings-{wildcards.model}"),
    output:
        embeddings=OUT / "work/embeddings/{model}/{dataset}.parquet",
        crops=OUT / "work/crops/{dataset}/@verification-{model}.parquet",
    wildcard_constraints:
        model=one_of(plan.saved["verification"]),
    params:
        step=settings_of(saved.SavedEmbeddings),
        files=named_files(saved.SavedEmbeddings),
    log:
        OUT / "logs/saved_embeddings/{model}/{dataset}.log",
    resources:
        mem_mb=memory(8000),
        runtime=growing(30),
    conda:
        ENV
    shell:
        COMMAND


rule saved_predictions:
    """Take a classifier's predictions from a column of the face table."""
    input:
        faces=OUT / "work/faces/{dataset}.parquet",
    output:
        predictions=OUT / "work/predictions/{model}/{dataset}.parquet",
        crops=OUT / "work/crops/{dataset}/@classification-{model}.parquet",
    wildcard_constraints:
        model=one_of(plan.saved["classification"]),
    params:
        step=settings_of(saved.SavedPredictions),
        files=named_files(saved.SavedPredictions),
    log:
        OUT / "logs/saved_predictions/{model}/{dataset}.log",
    localrule: True
    conda:
        ENV
    shell:
        COMMAND


rule saved_estimates:
    """Take an estimator's ages from a column of the face table."""
    input:
        faces=OUT / "work/faces/{dataset}.parquet",
    output:
        estimates=OUT / "work/estimates/{model}/{dataset}.parquet",
        crops=OUT / "work/crops/{dataset}/@age-{model}.parquet",
    wildcard_constraints:
        model=one_of(plan.saved["age"]),
    params:
        step=settings_of(saved.SavedEstimates),
        files=named_files(saved.SavedEstimates),
    log:
        OUT / "logs/saved_estimates/{model}/{dataset}.log",
    localrule: True
    conda:
        ENV
    shell:
        COMMAND
