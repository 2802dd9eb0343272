"""Layers that only hold other layers, or parameters."""

from __future__ import annotations

import operator
from collections import OrderedDict
from collections.abc import ItemsView, Iterable, Iterator, KeysView, Mapping, ValuesView
from typing import Any, TypeVar

from sampan._checks import Arguments
from sampan.nn._parameter import EagerParamBase
from sampan.nn.layer._members import install
from sampan.nn.layer.layers import Layer
from sampan.tensor import Tensor
from sampan.tensor._calling import api, deliver

__all__ = ["LayerDict", "LayerList", "ParameterDict", "ParameterList", "Sequential"]

_C = TypeVar("_C", bound="_Ordered")


def _key_at(container: Layer, members: Mapping[str, Any], index: Any) -> str:
    """The name of the member at a position, which may count from the end."""
    index, count = operator.index(index), len(members)
    if not -count <= index < count:
        raise IndexError(f"{type(container).__name__}: index {index} is out of range for {count} items.")
    return list(members)[index]


def _pairs(container: Layer, source: Any) -> list[tuple[str, Any]]:
    check = Arguments(container)
    check.require(isinstance(source, Iterable), "the argument", source, "a dict or (name, value) pairs", AssertionError)
    if isinstance(source, Mapping | LayerDict | ParameterDict):
        return [(key, source[key]) for key in source]
    pairs = list(source)
    for pair in pairs:
        check.require(isinstance(pair, list | tuple) and len(pair) == 2, "each item", pair, "a (name, value) pair")
    return pairs


class _Ordered(Layer):
    """Sublayers in a row, named by their positions unless they were given names."""

    def __len__(self) -> int:
        return len(self._sub_layers)

    def __iter__(self) -> Iterator[Any]:
        return iter(self._sub_layers.values())

    def _extend(self: _C, layers: Iterable[Layer]) -> _C:
        for layer in list(layers):
            number = len(self)
            while str(number) in self._sub_layers:
                number += 1
            self.add_sublayer(str(number), layer)
        return self

    def _renumber(self, items: list[tuple[str, Any]]) -> None:
        install(self, "_sub_layers", {str(at) if key.isdigit() else key: item for at, (key, item) in enumerate(items)})

    def _insert(self, index: int, layer: Layer, error: type[Exception]) -> None:
        check, count = Arguments(self), len(self)
        check.require(isinstance(layer, Layer), "the item", layer, "a Layer", AssertionError)
        check.require(-count <= index <= count, "index", index, f"between {-count} and {count}", error)
        items = list(self._sub_layers.items())
        items.insert(index, ("0", layer))
        self._renumber(items)


class Sequential(_Ordered):
    """Calls its layers in turn. They come as arguments, as (name, layer) pairs or in one OrderedDict."""

    def __init__(self, *layers: Any) -> None:
        super().__init__()
        if len(layers) == 1 and isinstance(layers[0], OrderedDict):
            layers = tuple(layers[0].items())
        if layers and isinstance(layers[0], list | tuple):
            for name, layer in _pairs(self, layers):
                self.add_sublayer(name, layer)
        else:
            self._extend(layers)

    def forward(self, input: Any) -> Any:
        for layer in self._sub_layers.values():
            input = layer(input)
        return input

    def _key(self, name: int | str) -> str:
        return name if isinstance(name, str) else _key_at(self, self._sub_layers, name)

    def __getitem__(self, name: int | str | slice) -> Any:
        return type(self)(*list(self)[name]) if isinstance(name, slice) else self._sub_layers[self._key(name)]

    def __setitem__(self, name: int | str, layer: Layer) -> None:
        self.add_sublayer(str(name) if name == len(self) else self._key(name), layer)

    def __delitem__(self, name: int | str) -> None:
        key = str(name) if str(name) in self._sub_layers else self._key(name)
        Arguments(self).require(key in self._sub_layers, "name", name, "that of a sublayer", AssertionError)
        del self._sub_layers[key]

    def append(self, module: Layer) -> Sequential:
        return self._extend([module])

    def extend(self, sequential: Iterable[Layer]) -> Sequential:
        return self._extend(sequential)

    def insert(self, index: int, module: Layer) -> Sequential:
        self._insert(index, module, IndexError)
        return self


class LayerList(_Ordered):
    """A list whose layers count as sublayers."""

    @api
    def __init__(self, sublayers: Iterable[Layer] | None = None) -> None:
        super().__init__()
        self._extend(() if sublayers is None else sublayers)

    def _get_abs_string_index(self, idx: int) -> str:
        return _key_at(self, self._sub_layers, idx)

    def __getitem__(self, idx: Any) -> Any:
        if isinstance(idx, slice):
            return type(self)(list(self)[idx])
        layers = self._sub_layers
        return layers[key] if (key := str(idx)) in layers else layers[_key_at(self, layers, idx)]

    def __setitem__(self, idx: int, sublayer: Layer) -> None:
        setattr(self, _key_at(self, self._sub_layers, idx), sublayer)

    def __delitem__(self, idx: int | slice) -> None:
        layers = self._sub_layers
        dropped = list(layers)[idx] if isinstance(idx, slice) else [_key_at(self, layers, idx)]
        self._renumber([item for item in layers.items() if item[0] not in dropped])

    def __iadd__(self, modules: Iterable[Layer]) -> LayerList:
        return self._extend(modules)

    def __add__(self, other: Iterable[Layer]) -> LayerList:
        return LayerList([*self, *other])

    @api
    def append(self, sublayer: Layer) -> LayerList:
        return self._extend([sublayer])

    @api
    def extend(self, sublayers: Iterable[Layer]) -> LayerList:
        return self._extend(sublayers)

    @api
    def insert(self, index: int, sublayer: Layer) -> None:
        self._insert(index, sublayer, AssertionError)

    def pop(self, key: int | slice) -> Any:
        taken = self[key]
        del self[key]
        return taken


class LayerDict(Layer):
    """An ordered dict whose layers count as sublayers."""

    @api
    def __init__(self, sublayers: Any = None) -> None:
        super().__init__()
        self.update(() if sublayers is None else sublayers)

    def __getitem__(self, key: str) -> Any:
        return self._sub_layers[key]

    def __setitem__(self, key: str, sublayer: Layer) -> None:
        self.add_sublayer(key, sublayer)

    def __delitem__(self, key: str) -> None:
        del self._sub_layers[key]

    def __len__(self) -> int:
        return len(self._sub_layers)

    def __iter__(self) -> Iterator[str]:
        return iter(self._sub_layers)

    def __contains__(self, key: str) -> bool:
        return key in self._sub_layers

    def clear(self) -> None:
        self._sub_layers.clear()

    def pop(self, key: str) -> Any:
        return self._sub_layers.pop(key)

    def keys(self) -> KeysView[str]:
        return self._sub_layers.keys()

    def items(self) -> ItemsView[str, Any]:
        return self._sub_layers.items()

    def values(self) -> ValuesView[Any]:
        return self._sub_layers.values()

    @api
    def update(self, sublayers: Any) -> None:
        for key, layer in _pairs(self, sublayers):
            self.add_sublayer(key, layer)


class ParameterList(Layer):
    """A list whose parameters count as the layer's own."""

    def __init__(self, parameters: Iterable[EagerParamBase] | None = None) -> None:
        super().__init__()
        for parameter in () if parameters is None else parameters:
            fits = isinstance(parameter, EagerParamBase)
            Arguments(self).require(fits, "each item", type(parameter), "a Parameter", AssertionError)
            self.append(parameter)

    def __getitem__(self, idx: int | str) -> Any:
        members = self._parameters
        return members[key] if (key := str(idx)) in members else members[_key_at(self, members, idx)]

    def __setitem__(self, idx: int, param: Tensor) -> None:
        """Copies the values, and the shape: the parameter stays the same object."""
        Arguments(self).require(isinstance(param, Tensor), "param", type(param), "a Tensor", TypeError)
        deliver("ParameterList", param.detach(), self[idx])

    def __len__(self) -> int:
        return len(self._parameters)

    def __iter__(self) -> Iterator[EagerParamBase]:
        return iter(self._parameters.values())

    def append(self, parameter: EagerParamBase) -> ParameterList:
        self.add_parameter(str(len(self)), parameter)
        return self


class ParameterDict(Layer):
    """An ordered dict whose parameters count as the layer's own."""

    def __init__(self, parameters: Any = None) -> None:
        super().__init__()
        self.update(() if parameters is None else parameters)

    def __getitem__(self, key: str) -> Any:
        return self._parameters[key]

    def __setitem__(self, key: str, param: EagerParamBase) -> None:
        Arguments(self).require(isinstance(param, EagerParamBase), key, type(param), "a Parameter", AssertionError)
        setattr(self, key, param)

    def __len__(self) -> int:
        return len(self._parameters)

    def __iter__(self) -> Iterator[str]:
        return iter(self._parameters)

    def update(self, parameters: Any) -> None:
        for key, parameter in _pairs(self, parameters):
            self.add_parameter(key, parameter)
