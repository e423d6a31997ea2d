"""An ML2 mechanism driver that binds a port to a tap device without a switch.

Neutron's own code decides which segments a host can reach, from the agents
that ``lab connect`` records.
"""

from neutron.plugins.ml2.drivers import mech_agent


class TapDriver(mech_agent.SimpleAgentMechanismDriverBase):
    def __init__(self):
        super().__init__('Lab agent', 'tap', {})

    def get_allowed_network_types(self, agent):
        return ['flat', 'vlan']

    def get_mappings(self, agent):
        return agent['configurations']['interface_mappings']
