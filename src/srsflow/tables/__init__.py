"""Reading of users' tables, and writing of result tables.

A file is read in one direction:

1. `formats`: decode delimited text, a workbook or Parquet into rows of cells. `read` selects the format.
2. `layout`: locate the header, comment lines and data rows, and the orientation. The result is a `Table`.
3. `parsing`: convert cells to numbers, categories, missing values and censored values.
4. `column_roles`: classify the parsed columns as attributes, label, identifiers, subjects or metadata.

`training` runs all four stages and returns a `Dataset`; `samples` transposes and joins tables. Each of stages 1
to 3 may import the later of these three, and none imports `column_roles`. import-linter enforces the layers.
"""
