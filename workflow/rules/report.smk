# The parts that each rule NAME_tables joins, by table. Groups and notes go to data_tables.
OWN_PARTS = plan.table_parts(*TASK_AUDITS)
JOINED = {
    "measure": {table: parts for table, parts in OWN_PARTS.items() if table not in ("groups", "notes")},
    **{name: plan.table_parts(name) for name in AUDITS if name not in TASK_AUDITS},
    "training": {table: parts for table, parts in (("curves", CURVES), ("recipes", RECIPES)) if parts},
}
STORES = plan.stores()
EXPLAINED = [audited for audited in VERIFIED if explained(*audited)]

for name, parts in JOINED.items():

    rule:
        name:
            f"{name}_tables"
        input:
            **parts,
        output:
            **layout.tables(parts),
        params:
            step=settings_of(tables.Tables),
            files=named_files(tables.Tables),
        log:
            OUT / "logs" / f"{name}_tables.log",
        localrule: True
        conda:
            ENV
        shell:
            COMMAND


rule data_tables:
    """List the groups, the notes on labels, and the images that failed."""
    input:
        groups=layout.measures("groups", plan.audited_sets()),
        notes=[
            *expand(OUT / "work/notes/{dataset}.parquet", dataset=dict(STORES)),
            *OWN_PARTS.get("notes", []),
            *expand(OUT / "work/notes/split/{dataset}.parquet", dataset=if_split(*plan.datasets)),
        ],
        faces=[OUT / f"work/faces/{dataset}.parquet" for dataset, crop in STORES],
        crops=[OUT / f"work/crops/{dataset}/{crop}.parquet" for dataset, crop in STORES],
    output:
        **layout.tables(["groups", "notes", "failures"] if STORES else ["groups", "notes"]),
        notes_in_full=OUT / "work/notes.csv",
        failures_in_full=OUT / "work/failures.csv",
    params:
        step=settings_of(tables.DataTables),
        files=named_files(tables.DataTables),
    log:
        OUT / "logs/data_tables.log",
    localrule: True
    conda:
        ENV
    shell:
        COMMAND


rule frequency_paper:
    """Set the verifiers' accuracies beside the frequency paper's."""
    input:
        metrics=layout.measures("metrics", VERIFIED[:1]),
    output:
        **layout.tables(papers.frequency_tables(plan), "tex"),
    params:
        step=settings_of(tables.FrequencyPaper),
        files=named_files(tables.FrequencyPaper),
    log:
        OUT / "logs/frequency_paper.log",
    localrule: True
    conda:
        ENV
    shell:
        COMMAND


rule disparity_paper:
    """Write the tables of the grid of classifiers."""
    input:
        metrics=layout.measures("metrics", CLASSIFIED),
        shifts=layout.measures("shifts", CLASSIFIED),
        groups=layout.measures("groups", CLASSIFIED),
        recipes=RECIPES,
    output:
        **layout.tables(papers.disparity_tables(plan), "tex"),
    params:
        step=settings_of(tables.DisparityPaper),
        files=named_files(tables.DisparityPaper),
    log:
        OUT / "logs/disparity_paper.log",
    localrule: True
    conda:
        ENV
    shell:
        COMMAND


rule claims:
    """Test the papers' claims, and set the losses' effects beside the seeds'."""
    input:
        **{f"verifier_{kind}": layout.measures(kind, VERIFIED) for kind in ("metrics", "comparison")},
        **{f"verifier_{kind}": layout.measures(kind, EXPLAINED) for kind in ("frequency", "band_tests", "band_differences")},
        **{f"classifier_{kind}": layout.measures(kind, CLASSIFIED) for kind in ("metrics", "comparison", "shifts")},
    output:
        **layout.tables(["claims"] if plan.study.papers or WEIGHTS else []),
        **layout.tables(["seed_effects"] if CLASSIFIER_SET and CLASSIFIED else []),
    params:
        step=settings_of(tables.Claims),
        files=named_files(tables.Claims),
    log:
        OUT / "logs/claims.log",
    localrule: True
    conda:
        ENV
    shell:
        COMMAND


rule provenance:
    """List the inputs, and how each model was run."""
    input:
        runs=model_runs(),
        stamps=plan.used_stamps(),
    output:
        **layout.tables(["inputs", "runs"]),
    params:
        step=settings_of(records.Provenance),
        files=named_files(records.Provenance),
    log:
        OUT / "logs/provenance.log",
    localrule: True
    conda:
        ENV
    shell:
        COMMAND


rule attribution_table:
    """Average the integrated gradients of each class."""
    input:
        attributions=expand(OUT / "work/attributions/{model}.parquet", model=plan.attributed()),
    output:
        attribution_means=[OUT / "tables/attribution_means.parquet"] if plan.attributed() else [],
    params:
        step=settings_of(records.AttributionTable),
        files=named_files(records.AttributionTable),
    log:
        OUT / "logs/attribution_table.log",
    localrule: True
    conda:
        ENV
    shell:
        COMMAND


OTHER_TABLES = ("data_tables", "frequency_paper", "disparity_paper", "claims", "provenance", "attribution_table")
TABLES = [
    file
    for name in (*(f"{name}_tables" for name in JOINED), *OTHER_TABLES)
    for file in getattr(rules, name).output
]


rule cards:
    """Write a page on each trained model."""
    input:
        weights=WEIGHTS,
        metrics=OWN_PARTS.get("metrics", []),
    output:
        folder=directory(OUT / "model_cards"),
    params:
        step=settings_of(pages.Cards),
        files=named_files(pages.Cards),
    log:
        OUT / "logs/cards.log",
    localrule: True
    conda:
        ENV
    shell:
        COMMAND


rule figure:
    """Draw one figure from the tables of its own data sets."""
    input:
        unpack(lambda wildcards: FIGURES[wildcards.name].inputs),
    output:
        pdf=OUT / "figures/{name}.pdf",
        png=report(
            OUT / "figures/{name}.png",
            caption="../report/figure.rst",
            category="Figures",
            labels={"figure": "{name}"},
        ),
    wildcard_constraints:
        name=one_of(FIGURES),
    priority: 1  # before the tables, which are quicker and fill the gaps
    params:
        step=settings_of(pages.Figure),
        files=named_files(pages.Figure),
        caption=lambda wildcards: FIGURES[wildcards.name].caption,
    log:
        OUT / "logs/figure/{name}.log",
    localrule: True
    conda:
        ENV
    shell:
        COMMAND


rule report:
    """Write the page that holds it all, and its summary for programs."""
    input:
        tables=[file for file in TABLES if file.endswith(".parquet")],
        figures=expand(OUT / "figures/{name}.png", name=FIGURES),
    output:
        report=report(OUT / "report.html", category="Report", labels={"page": "Findings, figures and tables"}),
        summary=layout.summary,
    params:
        step=settings_of(pages.Report),
        files=named_files(pages.Report),
    log:
        OUT / "logs/report.log",
    localrule: True
    conda:
        ENV
    shell:
        COMMAND
