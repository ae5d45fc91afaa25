"""Writers of s.mat in the current folder."""

import numpy as np
import pytest
from scipy.io import savemat


def mat7(variables):
    savemat("s.mat", variables, do_compression=True)
    return "s.mat"


def mat73(variables):
    """As MATLAB lays it out: transposed, text as UTF-16, and cells as references."""
    h5py = pytest.importorskip("h5py")

    def write(group, name, value):
        if isinstance(value, dict):
            node, kind = group.create_group(name), "struct"
            for field, inner in value.items():
                write(node, field, inner)
        elif isinstance(value, str):
            codes = np.frombuffer(value.encode("utf-16-le"), "<u2")
            node, kind = group.create_dataset(name, data=codes[:, None]), "char"
        elif hasattr(value, "indptr"):
            node, kind = group.create_group(name), "double"
            node.attrs["MATLAB_sparse"], node["jc"] = value.shape[0], value.indptr
            if value.nnz:
                node["data"], node["ir"] = value.data, value.indices
        elif value.dtype.kind == "O":
            store = group.file.require_group("#refs#")
            cells = [write(store, str(len(store)), cell).ref for cell in value]
            node, kind = group.create_dataset(name, data=[cells], dtype=h5py.ref_dtype), "cell"
        else:
            data, kind = np.atleast_2d(value.T), "double"
            if value.dtype.kind == "c":
                data = np.rec.fromarrays([data.real, data.imag], names="real,imag")
            elif value.dtype.kind == "b":
                data, kind = data.astype(np.uint8), "logical"
            node = group.create_dataset(name, data=data, compression="gzip")
        node.attrs["MATLAB_class"] = np.bytes_(kind)
        return node

    with h5py.File("s.mat", "w", userblock_size=512) as file:
        for name, value in variables.items():
            write(file, name, value)
    with open("s.mat", "r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")
    return "s.mat"
