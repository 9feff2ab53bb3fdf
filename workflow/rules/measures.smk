rule measure_verification:
    """Error rates, their intervals and verdicts, for all models on one data set."""
    input:
        inputs(wiring.measure_verification_input),
    output:
        **at.measures("verification", (*layout.VERIFICATION_TABLES, "notes")),
    params:
        order=order("measure_verification", wiring.measure_verification),
        files=driver.files,
    log:
        log_of("measure_verification/{dataset}"),
    resources:
        mem_mb=growing(8000),
        runtime=growing(30),
    conda:
        ENV
    shell:
        JOB


rule measure_scores:
    """The same for a file of scores."""
    input:
        inputs(wiring.measure_scores_input),
    output:
        **at.measures("scores", (*layout.VERIFICATION_TABLES, "notes")),
        groups=at.groups.replace("{task}", "scores"),
    params:
        order=order("measure_scores", wiring.measure_scores),
        files=driver.files,
    log:
        log_of("measure_scores/{dataset}"),
    resources:
        mem_mb=growing(8000),
        runtime=growing(30),
    conda:
        ENV
    shell:
        JOB


rule measure_classification:
    """Accuracies, disparities and embedding shifts, for all classifiers on one data set."""
    input:
        inputs(wiring.measure_classification_input),
    output:
        **at.measures("classification", (*layout.CLASSIFICATION_TABLES, "notes")),
    params:
        order=order("measure_classification", wiring.measure_classification),
        files=driver.files,
    log:
        log_of("measure_classification/{dataset}"),
    resources:
        mem_mb=growing(8000),
        runtime=growing(30),
    conda:
        ENV
    shell:
        JOB


rule measure_frequency:
    """Mean band importances, and the tests of their differences."""
    input:
        inputs(wiring.measure_frequency_input),
    output:
        **at.measures("{task}", layout.FREQUENCY_TABLES),
    params:
        order=order("measure_frequency", wiring.measure_frequency),
        files=driver.files,
    log:
        log_of("measure_frequency/{task}/{dataset}"),
    resources:
        mem_mb=growing(8000),
        runtime=growing(30),
    conda:
        ENV
    shell:
        JOB
