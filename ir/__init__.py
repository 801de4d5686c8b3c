"""Types, operations, their xDSL dialects, and the interpreter that defines their bits."""
