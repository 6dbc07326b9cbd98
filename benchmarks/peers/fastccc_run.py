"""FastCCC with its defaults: all|one DATA DB_FOLDER OUT."""

import sys

import fastccc

which, data, database, out = sys.argv[1:]
analyse = {
    "all": fastccc.Cauchy_combination_of_statistical_analysis_methods,
    "one": fastccc.statistical_analysis_method,
}[which]
analyse(database, None, data, meta_key="cell_type", save_path=out)
