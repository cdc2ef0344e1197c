from fixtures.archive import Archive, msg


def test_text_and_names_cannot_drive_the_terminal(cli, slack):
    attack = "\x1b]0;x\x07\x9b2J\r\u202e[red]:tada:[/]\nno matches"
    with Archive(slack.main) as archive:
        archive.users({"U0001": attack})
        archive.channel("C1", [msg(1, attack)], final=False, name=attack)
    told = cli("collect", "--archive", slack.main, status=3)
    for words in (["messages"], ["messages", "--json"], ["coverage"]):
        told += cli(*words, status=3)
    assert not set(told) & set("\x1b\x07\x9b\r\u202e")
    assert "[red]:tada:[/]" in told
    assert "\nno matches" not in told
