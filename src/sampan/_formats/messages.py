"""Protobuf classes from a short schema, so that no generated code ties us to one release of the library."""

from __future__ import annotations

import functools
from typing import Any


@functools.cache
def message_class(root: str, schema: tuple[tuple[str, str], ...]) -> Any:
    """Each message lists its fields as "number type name", with commas between. A repeated type ends in a star."""
    from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

    file, names = descriptor_pb2.FileDescriptorProto(name="sampan.proto", package="sampan"), dict(schema)
    for name, fields in schema:
        message = file.message_type.add(name=name)
        for number, type_, label in map(str.split, fields.split(",")):
            added = message.field.add(name=label, number=int(number))
            added.label = added.LABEL_REPEATED if type_.endswith("*") else added.LABEL_OPTIONAL
            if (type_ := type_.rstrip("*")) in names:
                added.type, added.type_name = added.TYPE_MESSAGE, f".sampan.{type_}"
            else:
                added.type = getattr(added, f"TYPE_{type_.upper()}")
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName(f"sampan.{root}"))
