"""Speaker identity within a dialogue."""

from pipeline.parsing.speaker_names import index_speakers


def test_speaker_indices_ignore_case_and_restart_in_each_dialogue():
    dialogues = ["a", "a", "b", "a", "b", "a"]
    speakers = ["Strauß", "Bo", "Bo", "STRAUSS", "Ann", "Cy"]
    assert index_speakers(dialogues, speakers) == [0, 1, 0, 0, 1, 2]
