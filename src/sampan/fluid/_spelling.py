def for_1_8(desc):
    return desc
