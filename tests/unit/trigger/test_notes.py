"""Notes, where DynamoDB throttles some of them."""

from dagbell.core.timing import Timing
from dagbell.trigger.common.services import Services
from simulation.world import World, configured


def test_a_throttled_note_costs_neither_the_others_nor_the_next_write():
    world = World(configured())
    timing = Timing(world.scheduler.clock, world.scheduler.sleep, world.chance.random)

    def notes_of_a_new_function():
        services = Services(world.settings, timing)
        services.begin("request", 60)
        return services.notes

    with world.running():
        for key in "ab":
            notes_of_a_new_function().write(key, {"n": 1})
        world.dynamodb.throttles_read = lambda key: key.endswith("#a")
        notes = notes_of_a_new_function()

        assert notes.read(["a", "b"]) == {"b": {"n": 1}}
        notes.write("c", {"n": 2})
        assert notes_of_a_new_function().read(["c"]) == {"c": {"n": 2}}
