"""What an app does around a graph from `isp export --camera`."""

import json

import numpy as np

from isp_sdk.network.cuda import open_session


class App:
    """Gives every input, and hands back what the graph remembers."""

    def __init__(self, model, cuda=False):
        self.session = open_session(model.SerializeToString(), cuda)
        stated = json.loads(self.session.get_modelmeta().custom_metadata_map["isp_sdk.defaults"])
        self.inputs = {
            each.name: np.zeros(each.shape) for each in self.session.get_inputs()
        } | stated

    def __call__(self, raw, **controls):
        given = {name: np.array(v, np.float32) for name, v in (self.inputs | controls).items()}
        names = [each.name for each in self.session.get_outputs()]
        results = dict(zip(names, self.session.run(None, given | {"raw": raw}), strict=True))
        self.inputs |= {name[5:]: v for name, v in results.items() if name.startswith("next_")}
        return results


def raw10(codes):
    groups = codes.reshape(len(codes), -1, 4)
    packed = np.dstack([groups >> 2, ((groups & 3) << [0, 2, 4, 6]).sum(axis=2)])
    return packed.reshape(len(codes), -1).astype(np.uint8)
