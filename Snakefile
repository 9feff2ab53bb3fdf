from snakemake.utils import min_version

min_version("9.27")

# A study given with --configfile replaces config.yaml. Snakemake would merge the two.
if not workflow.overwrite_configfiles:

    configfile: "config.yaml"


include: "workflow/rules/common.smk"
include: "workflow/rules/data.smk"
include: "workflow/rules/verification.smk"
include: "workflow/rules/classification.smk"
include: "workflow/rules/measures.smk"
include: "workflow/rules/report.smk"


onstart:
    driver.start(products.everything())


onsuccess:
    driver.finish()


rule all:
    input:
        products.everything(),
    default_target: True
