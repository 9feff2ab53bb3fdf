rule train_verifier:
    """Train the baseline, or a model without one group."""
    input:
        faces=each(OUT / "work/faces/{dataset}.parquet", dataset=VERIFIER_SET),
        crops=each(OUT / "work/crops/{dataset}/{crop}.parquet", dataset=VERIFIER_SET, crop=verifier_crop),
        store=each(OUT / "work/crops/{dataset}/{crop}.npy", dataset=VERIFIER_SET, crop=verifier_crop),
        detector=own_detector(VERIFIER_SET),
        stamps=lambda wildcards: VERIFIERS[wildcards.model].stamps,
    output:
        weights=OUT / "models/{model}.safetensors",
        curves=OUT / "work/curves/{model}.parquet",
    wildcard_constraints:
        model=one_of(plan.trained("verification")),
    priority: 1  # The longest jobs go first, so that no core idles at the end.
    params:
        step=settings_of(verification.TrainVerifier),
        files=named_files(verification.TrainVerifier),
    log:
        OUT / "logs/train_verifier/{model}.log",
    threads: plan.study.threads
    resources:
        mem_mb=memory(64000),
        runtime=12 * 60,
        accelerator=ACCELERATOR,
    conda:
        ENV
    shell:
        COMMAND


rule embed:
    """Embed the faces that are in some pair."""
    input:
        faces=OUT / "work/faces/{dataset}.parquet",
        crops=each(OUT / "work/crops/{dataset}/{crop}.parquet", crop=verifier_crop),
        store=each(OUT / "work/crops/{dataset}/{crop}.npy", crop=verifier_crop),
        pairs=OUT / "work/pairs/{dataset}.parquet",
        stamps=given_verifier,
        trained=each(OUT / "models/{model}.safetensors", model=if_trained),
        curves=each(OUT / "work/curves/{model}.parquet", model=if_trained),
    output:
        embeddings=OUT / "work/embeddings/{model}/{dataset}.parquet",
    wildcard_constraints:
        model=one_of(VERIFIERS),
    params:
        step=settings_of(verification.Embed),
        files=named_files(verification.Embed),
    log:
        OUT / "logs/embed/{model}/{dataset}.log",
    threads: plan.study.threads
    resources:
        mem_mb=memory(8000),
        runtime=growing(30),
        accelerator=ACCELERATOR,
    conda:
        ENV
    shell:
        COMMAND


rule score:
    """Score the pairs from the stored embeddings."""
    input:
        embeddings=OUT / "work/embeddings/{model}/{dataset}.parquet",
        pairs=OUT / "work/pairs/{dataset}.parquet",
    output:
        scores=OUT / "work/scores/{model}/{dataset}.parquet",
    params:
        step=settings_of(verification.Score),
        files=named_files(verification.Score),
    log:
        OUT / "logs/score/{model}/{dataset}.log",
    resources:
        mem_mb=memory(8000),
        runtime=growing(30),
    conda:
        ENV
    shell:
        COMMAND


rule explain_verifier:
    """Mask each frequency band in turn."""
    input:
        faces=OUT / "work/faces/{dataset}.parquet",
        crops=each(OUT / "work/crops/{dataset}/{crop}.parquet", crop=verifier_crop),
        store=each(OUT / "work/crops/{dataset}/{crop}.npy", crop=verifier_crop),
        pairs=OUT / "work/pairs/{dataset}.parquet",
        stamps=given_verifier,
        trained=each(OUT / "models/{model}.safetensors", model=if_trained),
        curves=each(OUT / "work/curves/{model}.parquet", model=if_trained),
    output:
        importance=OUT / "work/importance/verification/{model}/{dataset}.parquet",
    params:
        step=settings_of(verification.ExplainVerifier),
        files=named_files(verification.ExplainVerifier),
    log:
        OUT / "logs/explain_verifier/{model}/{dataset}.log",
    threads: plan.study.threads
    resources:
        mem_mb=memory(8000),
        runtime=growing(60),
        accelerator=ACCELERATOR,
    conda:
        ENV
    shell:
        COMMAND


rule corrupt:
    """Score the pairs with corrupted probes."""
    input:
        faces=OUT / "work/faces/{dataset}.parquet",
        crops=each(OUT / "work/crops/{dataset}/{crop}.parquet", crop=verifier_crop),
        store=each(OUT / "work/crops/{dataset}/{crop}.npy", crop=verifier_crop),
        pairs=OUT / "work/pairs/{dataset}.parquet",
        embeddings=OUT / "work/embeddings/{model}/{dataset}.parquet",
        stamps=given_verifier,
        trained=each(OUT / "models/{model}.safetensors", model=if_trained),
        curves=each(OUT / "work/curves/{model}.parquet", model=if_trained),
    output:
        corrupted=OUT / "work/corrupted/{model}/{dataset}.parquet",
    params:
        step=settings_of(verification.Corrupt),
        files=named_files(verification.Corrupt),
    log:
        OUT / "logs/corrupt/{model}/{dataset}.log",
    threads: plan.study.threads
    resources:
        mem_mb=memory(8000),
        runtime=growing(60),
        accelerator=ACCELERATOR,
    conda:
        ENV
    shell:
        COMMAND
