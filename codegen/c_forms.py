"""The primitives that plain C++ operators compute, for every backend that writes C++."""

# Signed overflow is undefined in C++, so whatever can wrap goes through the unsigned type {u}.
C_FORMS = {
    "add": "({u}){0} + ({u}){1}",
    "sub": "({u}){0} - ({u}){1}",
    "mul": "({u}){0} * ({u}){1}",
    "neg": "({u})0 - ({u}){0}",
    "shl": "({u}){0} << {1}",
    "shr": "{0} >> {1}",
    "quot": "{0} / {1}",
    "rem": "{0} % {1}",
    "minimum": "{0} < {1} ? {0} : {1}",
    "maximum": "{0} > {1} ? {0} : {1}",
    "and": "{0} & {1}",
    "or": "{0} | {1}",
    "xor": "{0} ^ {1}",
    "eq": "{0} == {1}",
    "ne": "{0} != {1}",
    "lt": "{0} < {1}",
    "le": "{0} <= {1}",
    "where": "{0} ? {1} : {2}",
    "convert": "{0}",
}
