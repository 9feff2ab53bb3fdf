rule train_classifiers:
    """Train one architecture with all its losses, for one seed."""
    input:
        faces=each(OUT / "work/faces/{dataset}.parquet", dataset=CLASSIFIER_SET),
        crops=each(OUT / "work/crops/{dataset}/{crop}.parquet", dataset=CLASSIFIER_SET, crop=classifier_crop),
        store=each(OUT / "work/crops/{dataset}/{crop}.npy", dataset=CLASSIFIER_SET, crop=classifier_crop),
        split=each(OUT / "work/split/{dataset}.parquet", dataset=CLASSIFIER_SET),
        detector=own_detector(CLASSIFIER_SET),
        stamps=classifier_stamps,
    output:
        weights=directory(OUT / "models/{model}/seed-{seed}"),
        curves=OUT / "work/curves/{model}/seed-{seed}.parquet",
        recipes=OUT / "work/recipes/{model}/seed-{seed}.parquet",
    params:
        step=settings_of(classification.TrainClassifiers),
        files=named_files(classification.TrainClassifiers),
    log:
        OUT / "logs/train_classifiers/{model}/{seed}.log",
    threads: plan.study.threads
    resources:
        mem_mb=memory(32000),
        runtime=8 * 60,
        accelerator=ACCELERATOR,
    conda:
        ENV
    shell:
        COMMAND


rule predict:
    """Run one architecture's classifiers on all data sets, loading them once."""
    input:
        faces=each(OUT / "work/faces/{dataset}.parquet", dataset=CLASSIFIER_TEST_SETS),
        crops=each(OUT / "work/crops/{dataset}/{crop}.parquet", dataset=CLASSIFIER_TEST_SETS, crop=classifier_crop),
        store=each(OUT / "work/crops/{dataset}/{crop}.npy", dataset=CLASSIFIER_TEST_SETS, crop=classifier_crop),
        split=each(OUT / "work/split/{dataset}.parquet", dataset=if_split(*CLASSIFIER_TEST_SETS)),
        stamps=classifier_stamps,
        trained=each(OUT / "models/{model}/seed-{seed}", seed=seeds),
        curves=each(OUT / "work/curves/{model}/seed-{seed}.parquet", seed=seeds),
    output:
        predictions=expand(OUT / "work/predictions/{{model}}/{dataset}.parquet", dataset=CLASSIFIER_TEST_SETS or ["none"]),
    wildcard_constraints:
        model=one_of(CLASSIFIERS),
    message:
        "{params.what}"
    params:
        step=settings_of(classification.Predict),
        files=named_files(classification.Predict),
        what=lambda wildcards, input: classification.Predict.of(plan, wildcards.model).message(),
    log:
        OUT / "logs/predict/{model}.log",
    threads: plan.study.threads
    resources:
        mem_mb=memory(24000),
        runtime=growing(60),
        accelerator=ACCELERATOR,
    conda:
        ENV
    shell:
        COMMAND


rule explain_classifiers:
    """Mask each frequency band in turn."""
    input:
        faces=OUT / "work/faces/{dataset}.parquet",
        crops=each(OUT / "work/crops/{dataset}/{crop}.parquet", crop=classifier_crop),
        store=each(OUT / "work/crops/{dataset}/{crop}.npy", crop=classifier_crop),
        split=each(OUT / "work/split/{dataset}.parquet", dataset=lambda wildcards: if_split(wildcards.dataset)),
        stamps=classifier_stamps,
        trained=each(OUT / "models/{model}/seed-{seed}", seed=first_seed),
        curves=each(OUT / "work/curves/{model}/seed-{seed}.parquet", seed=first_seed),
    output:
        importance=OUT / "work/importance/classification/{model}/{dataset}.parquet",
    params:
        step=settings_of(classification.ExplainClassifiers),
        files=named_files(classification.ExplainClassifiers),
    log:
        OUT / "logs/explain_classifiers/{model}/{dataset}.log",
    threads: plan.study.threads
    resources:
        mem_mb=memory(24000),
        runtime=growing(60),
        accelerator=ACCELERATOR,
    conda:
        ENV
    shell:
        COMMAND


rule attribute:
    """Compute integrated gradients on a few faces of each class."""
    input:
        faces=each(OUT / "work/faces/{dataset}.parquet", dataset=attributed_set),
        crops=each(OUT / "work/crops/{dataset}/{crop}.parquet", dataset=attributed_set, crop=classifier_crop),
        store=each(OUT / "work/crops/{dataset}/{crop}.npy", dataset=attributed_set, crop=classifier_crop),
        split=each(OUT / "work/split/{dataset}.parquet", dataset=lambda wildcards: if_split(attributed_set(wildcards))),
        stamps=classifier_stamps,
        trained=each(OUT / "models/{model}/seed-{seed}", seed=first_seed),
        curves=each(OUT / "work/curves/{model}/seed-{seed}.parquet", seed=first_seed),
    output:
        attributions=OUT / "work/attributions/{model}.parquet",
    params:
        step=settings_of(classification.Attribute),
        files=named_files(classification.Attribute),
    log:
        OUT / "logs/attribute/{model}.log",
    threads: plan.study.threads
    resources:
        mem_mb=memory(24000),
        runtime=growing(30),
        accelerator=ACCELERATOR,
    conda:
        ENV
    shell:
        COMMAND
