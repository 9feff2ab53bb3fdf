from snakemake.utils import min_version

min_version("9.27")

# A study given with --configfile replaces config.yaml. Snakemake would merge the two.
if not workflow.overwrite_configfiles:

    configfile: "config.yaml"


include: "workflow/rules/common.smk"
include: "workflow/rules/data.smk"
include: "workflow/rules/verification.smk"
include: "workflow/rules/classification.smk"
include: "workflow/rules/age.smk"
include: "workflow/rules/saved.smk"
include: "workflow/rules/measures.smk"
include: "workflow/rules/report.smk"


onstart:
    driver.start()


onsuccess:
    driver.finish()


onerror:
    driver.fail()


rule all:
    input:
        report=OUT / "report.html",
        tables=TABLES,
        figures=expand(OUT / "figures/{name}.{suffix}", name=FIGURES, suffix=["pdf", "png"]),
        weights=WEIGHTS,
        curves=CURVES,
        cards=[OUT / "model_cards"] if WEIGHTS else [],
    default_target: True
