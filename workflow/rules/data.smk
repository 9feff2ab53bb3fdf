rule stamp:
    """Stand for a data set, a list or a model's weights, by one fingerprint of its files."""
    output:
        stamp=OUT / "work/inputs/{name}.json",
    params:
        stamp=lambda wildcards: json.dumps(driver.stamps[wildcards.name]),
    log:
        OUT / "logs/stamp/{name}.log",
    localrule: True
    conda:
        ENV
    shell:
        "printf %s {params.stamp:q} > {output.stamp:q} 2> {log:q}"


rule download:
    """Fetch an open data set or model, on the machine that runs Snakemake."""
    output:
        stamp=OUT / "work/downloads/{source}.json",
    params:
        step=settings_of(data.Download),
        files=named_files(data.Download),
    log:
        OUT / "logs/download/{source}.log",
    localrule: True
    conda:
        ENV
    shell:
        COMMAND


rule draw:
    """Draw synthetic faces."""
    output:
        folder=directory(OUT / "work/drawn/{dataset}"),
    params:
        step=settings_of(data.Draw),
        files=named_files(data.Draw),
    log:
        OUT / "logs/draw/{dataset}.log",
    localrule: True
    conda:
        ENV
    shell:
        COMMAND


rule faces:
    """Read a data set as distributed."""
    input:
        raw=lambda wildcards: plan.raw(wildcards.dataset),
        pairs=lambda wildcards: stamps(*(f"{kind}-{wildcards.dataset}" for kind in DATA_INPUTS if kind != "data")),
    output:
        faces=OUT / "work/faces/{dataset}.parquet",
        pairs=OUT / "work/pairs/{dataset}.parquet",
        notes=OUT / "work/notes/{dataset}.parquet",
    params:
        step=settings_of(data.Faces),
        files=named_files(data.Faces),
    log:
        OUT / "logs/faces/{dataset}.log",
    localrule: True
    conda:
        ENV
    shell:
        COMMAND


rule groups:
    """Check and count the groups. It goes first, so that a mistyped column costs no model run."""
    input:
        faces=OUT / "work/faces/{dataset}.parquet",
    output:
        groups=OUT / "work/groups/{task}/{dataset}.parquet",
    priority: 2
    params:
        step=settings_of(data.Groups),
        files=named_files(data.Groups),
    log:
        OUT / "logs/groups/{task}/{dataset}.log",
    localrule: True
    conda:
        ENV
    shell:
        COMMAND


rule split:
    """Split the classifiers' training set."""
    input:
        faces=OUT / "work/faces/{dataset}.parquet",
    output:
        split=OUT / "work/split/{dataset}.parquet",
        notes=OUT / "work/notes/split/{dataset}.parquet",
    params:
        step=settings_of(data.Split),
        files=named_files(data.Split),
    log:
        OUT / "logs/split/{dataset}.log",
    localrule: True
    conda:
        ENV
    shell:
        COMMAND


rule detector:
    """Fetch the default detector, if some face needs it."""
    input:
        faces=OUT / "work/faces/{dataset}.parquet",
    output:
        stamp=OUT / "work/detectors/{dataset}.json",
    params:
        step=settings_of(data.Detector),
        files=named_files(data.Detector),
    log:
        OUT / "logs/detector/{dataset}.log",
    localrule: True
    conda:
        ENV
    shell:
        COMMAND


rule crops:
    """Align a data set once for each kind of crop."""
    input:
        faces=OUT / "work/faces/{dataset}.parquet",
        raw=lambda wildcards: plan.raw(wildcards.dataset),
        gallery=lambda wildcards: stamps(f"gallery-{wildcards.dataset}"),
        detector=detector,
    output:
        store=OUT / "work/crops/{dataset}/{crop}.npy",
        crops=OUT / "work/crops/{dataset}/{crop}.parquet",
    params:
        step=settings_of(crops.Crops),
        files=named_files(crops.Crops),
    log:
        OUT / "logs/crops/{dataset}/{crop}.log",
    threads: plan.study.threads
    resources:
        mem_mb=memory(8000),
        runtime=growing(120),
    conda:
        ENV
    shell:
        COMMAND


rule photo_quality:
    """Measure sharpness, brightness and the like in a model's crops."""
    input:
        crops=each(OUT / "work/crops/{dataset}/{crop}.parquet", crop=task_crop),
        store=each(OUT / "work/crops/{dataset}/{crop}.npy", crop=task_crop),
    output:
        quality=OUT / "work/quality/{task}/{model}/{dataset}.parquet",
    params:
        step=settings_of(crops.PhotoQuality),
        files=named_files(crops.PhotoQuality),
    log:
        OUT / "logs/photo_quality/{task}/{model}/{dataset}.log",
    resources:
        mem_mb=memory(4000),
        runtime=growing(30),
    conda:
        ENV
    shell:
        COMMAND
