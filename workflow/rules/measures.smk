# One rule for each audit: measure_verification, measure_scores, measure_classification, measure_frequency and so on.
for audit in AUDITS.values():

    rule:
        name:
            f"measure_{audit.name}"
        input:
            unpack(stored_results(audit)),
        output:
            # work/measures/{task}/{dataset}/TABLE.parquet
            **{table: layout.measure(table) for table in audit.tables},
        wildcard_constraints:
            task=audit.name if audit.name in TASK_AUDITS else one_of(TASK_AUDITS),
            dataset=f"{NAME}(?:@{NAME})?",  # with @, for one network alone
        params:
            step=settings_of(measures.Measure, audit=audit.name),
            files=named_files(measures.Measure),
        log:
            OUT / "logs" / f"measure_{audit.name}" / "{task}/{dataset}.log",
        threads: plan.study.threads if audit.threaded else 1
        resources:
            mem_mb=memory(8000),
            runtime=growing(30),
        conda:
            ENV
        shell:
            COMMAND
