rule estimate_ages:
    """Run an age estimator on the faces whose age is known."""
    input:
        faces=OUT / "work/faces/{dataset}.parquet",
        crops=each(OUT / "work/crops/{dataset}/{crop}.parquet", crop=estimator_crop),
        store=each(OUT / "work/crops/{dataset}/{crop}.npy", crop=estimator_crop),
        stamps=lambda wildcards: ESTIMATORS[wildcards.model].stamps,
    output:
        estimates=OUT / "work/estimates/{model}/{dataset}.parquet",
    wildcard_constraints:
        model=one_of(ESTIMATORS),
    params:
        step=settings_of(age.EstimateAges),
        files=named_files(age.EstimateAges),
    log:
        OUT / "logs/estimate_ages/{model}/{dataset}.log",
    threads: plan.study.threads
    resources:
        mem_mb=memory(8000),
        runtime=growing(30),
        accelerator=ACCELERATOR,
    conda:
        ENV
    shell:
        COMMAND
