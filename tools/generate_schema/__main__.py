from kubette.schema.table import PATH
from tools.generate_schema import generate, reference_api

with reference_api() as fetch:
    PATH.write_text(generate(fetch))
