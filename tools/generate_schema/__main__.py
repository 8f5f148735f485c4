from kubette.schema.table import PATH
from tools.generate_schema import generate
from tools.generate_schema.reference import reference_api

with reference_api() as reference:
    PATH.write_text(generate(reference))
