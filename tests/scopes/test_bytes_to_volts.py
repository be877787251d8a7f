"""Each dialect against replies written out by hand from its maker's formula, with no simulator."""

import struct
from contextlib import closing

import pytest

from lifilab.errors import InstrumentError
from lifilab.hardware.records import read_record
from lifilab.hardware.scope import DIALECTS, dialect_for
from lifilab.hardware.visa import VisaLink


class Canned:
    """Reads back whatever it is set to, unless it has a reply of its own."""

    def __init__(self, replies):
        self.replies = {b"*OPC?": b"1\n"} | replies
        self.settings = {}

    def connect(self):
        return b""

    def receive(self, data):
        for header, _, value in (line.partition(b" ") for line in data.splitlines()):
            self.settings[header + b"?"] = value + b"\n"
        known = self.settings | self.replies
        return b"".join(known[line] for line in data.splitlines() if b"?" in line)


def siglent_descriptor(codes_per_division):
    fields = bytearray(346)
    fields[156:168] = struct.pack("<3f", 0.03, -0.125, codes_per_division)
    fields[176:180] = struct.pack("<f", 1e-6)
    fields[328:332] = struct.pack("<f", 10)
    return b"#9000000346" + fields + b"\n"


RIGOL = {
    b":ACQ:MDEP?": b"4\n",
    b":WAV:PRE?": b"0,2,1200,1,1.000000e-06,-6.000000e-03,0,2.000000e-02,-50,127\n",
    b":WAV:DATA?": b"#9000000004\x4d\x7f\x0a\xc8\n",
}
TEKTRONIX = {
    b"HORIZONTAL:RECORDLENGTH?": b"4\n",
    b"CH1:PROBE:GAIN?": b"1.0000\n",
    b"WFMOUTPRE:XINCR?": b"1.0000E-6\n",
    b"WFMOUTPRE:YMULT?": b"4.0000E-3\n",
    b"WFMOUTPRE:YOFF?": b"-50.0000\n",
    b"WFMOUTPRE:YZERO?": b"1.5000\n",
    b"CURVE?": b"#14\xce\x00\x0a\x9c\n",
}
SIGLENT_HD = {
    b":WAV:MAXP?": b"5.00E+06\n",
    b":ACQ:POIN?": b"4.00E+00\n",
    b":WAV:PRE?": siglent_descriptor(30),
    b":WAV:DATA?": b"#800000004\x00\x1e\x0a\xc4\n\n",
}
CASES = [
    ("rigol", RIGOL, [0.0, 1.0, -1.34, 2.46]),
    ("rigol", RIGOL | {b":WAV:DATA?": b"#9000000004\x4d\x7f\x0b\x0a"}, [0.0, 1.0, -1.32, -1.34]),
    ("rigol-mso5000", RIGOL | {b":ACQ:MDEP?": b"4.0000E+00\n"}, [0.0, 1.0, -1.34, 2.46]),
    (
        "rigol-dho",
        RIGOL
        | {
            b":WAV:PRE?": b"1,2,2,1,1.000000E-6,-5.000000E-3,0.000000,1.0000E-04,-10000,32768\n",
            b":WAV:DATA?": b"#9000000008\x00\x80\xf0\x58\x0a\x80\x00\x90\n",
        },
        [1.0, 0.0, 1.001, 1.4096],
    ),
    (
        "keysight",
        {
            b":WAV:PRE?": b"+0,+0,+4,+1,+1.00000000E-006,-5.0E-003,+0,+2.0E-002,+1.5E+000,+128\n",
            b":WAV:DATA?": b"#800000004\x80\x35\x0a\xc8\n",
        },
        [1.5, 0.0, -0.86, 2.94],
    ),
    ("tektronix", TEKTRONIX, [1.5, 1.7, 1.74, 1.3]),
    (
        "tektronix-tds",
        {key.replace(b"OUT", b""): reply for key, reply in TEKTRONIX.items()}
        | {b"CURVE?": b"#42500" + b"\xce\x00\x0a\x9c" * 625 + b"\n"},
        [1.5, 1.7, 1.74, 1.3] * 625,
    ),
    (
        "tektronix-mso",
        TEKTRONIX | {b"HOR:MODE:SAMPLER?": b"1.0000E+6\n", b"HOR:MODE:RECO?": b"4\n"},
        [1.5, 1.7, 1.74, 1.3],
    ),
    (
        "siglent",
        {
            b"SANU? C1": b"SANU 4.00E+00pts\n",
            b"SARA?": b"SARA 1.00MSa/s\n",
            b"C1:VDIV?": b"C1:VDIV 500mV\n",
            b"C1:OFST?": b"-1.20E+00\n",
            b"C1:WF? DAT2": b"C1:WF ALL,#9000000004\x00\x19\x0a\xc4\n\n",
        },
        [1.2, 1.7, 1.4, 0.0],
    ),
    ("siglent-hd", SIGLENT_HD, [1.25, 1.55, 1.35, 0.65]),
    ("siglent-hd", SIGLENT_HD | {b":WAV:PRE?": siglent_descriptor(7680)}, [1.25, 1.55, 1.35, 0.65]),
]


@pytest.fixture
def read(serve):
    def run(name, replies):
        settings = serve(Canned(replies)).scope
        with closing(VisaLink(settings, paced=False)) as link:
            dialect = DIALECTS[name](link, settings, "")
            dialect.set_up(1e-3, dialect.depths[0])
            return read_record(dialect)

    return run


@pytest.mark.parametrize(("name", "replies", "volts"), CASES, ids=[case[0] for case in CASES])
def test_literal_bytes_at_an_offset_give_these_volts(read, name, replies, volts):
    record = read(name, replies)
    _, interval_s, volts_per_code, offset_v = record.scaling
    assert record.codes * volts_per_code + offset_v == pytest.approx(volts, abs=1e-6)
    assert interval_s == pytest.approx(1e-6, rel=1e-12)


@pytest.mark.parametrize(
    ("name", "replies", "cause"),
    [
        ("rigol", RIGOL | {b":WAV:PRE?": b"0,2,0,1,0.000000e+00,0,0,0.02,0,127\n"}, "no usable"),
        ("rigol", RIGOL | {b":WAV:PRE?": b"0,2,1200\n"}, "answered :WAV:PRE"),
        ("rigol", RIGOL | {b":WAV:DATA?": b"#9000000000\n"}, "sent 0 of 4"),
        ("rigol", RIGOL | {b":WAV:DATA?": b"#9999999999\n"}, "announced 999,999,999"),
        ("rigol", RIGOL | {b":WAV:DATA?": b"#9000000004abcdef\n"}, "more than the 4"),
        ("rigol", RIGOL | {b":WAV:DATA?": b"command error\n"}, "not a block"),
        ("siglent-hd", SIGLENT_HD | {b":WAV:PRE?": b"#3346" + bytes(346) + b"\n"}, "no usable"),
    ],
)
def test_a_reply_that_makes_no_sense_is_refused(read, name, replies, cause):
    with pytest.raises(InstrumentError, match=cause):
        read(name, replies)


@pytest.mark.parametrize(
    ("identity", "name"),
    [
        ("RIGOL TECHNOLOGIES,DS1104Z Plus,DS1ZA1,00.04.04.SP4", "rigol"),
        ("RIGOL TECHNOLOGIES,DS1202Z-E,DS1ZE1,00.06.02", "rigol"),
        ("RIGOL TECHNOLOGIES,MSO5074,MS5A1,00.01.02.00.02", "rigol-mso5000"),
        ("RIGOL TECHNOLOGIES,DHO802,DHO8A1,00.01.04", "rigol-dho"),
        ("AGILENT TECHNOLOGIES,DSO-X 2024A,MY1,02.50.2019022736", "keysight"),
        ("AGILENT TECHNOLOGIES,MSO7104B,MY1,06.16", "keysight"),
        ("KEYSIGHT TECHNOLOGIES,DSOX1204G,CN1,02.10", "keysight"),
        ("KEYSIGHT TECHNOLOGIES,EDUX1052G,CN1,02.10", "keysight"),
        ("TEKTRONIX,TBS 1202B-EDU,C1,CF:91.1CT FV:v4.0", "tektronix-tds"),
        ("TEKTRONIX,TDS 2024C,C1,CF:91.1CT FV:v24.26", "tektronix-tds"),
        ("TEKTRONIX,TDS 220,0,CF:91.1CT FV:v2.12", "tektronix-tds"),
        ("TEKTRONIX,TBS1102C,C1,CF:91.1CT FV:v1.0", "tektronix"),
        ("TEKTRONIX,DPO2012B,C1,CF:91.1CT FV:v1.52", "tektronix"),
        ("TEKTRONIX,MSO4104B,C1,CF:91.1CT FV:v3.22", "tektronix"),
        ("TEKTRONIX,MSO54B,C1,CF:91.1CT FV:2.0", "tektronix-mso"),
        ("Siglent Technologies,SDS1202X-E,SDS1,7.1.1.3.23", "siglent"),
        ("Siglent Technologies,SDS2104X Plus,SDS2,1.5.2R3", "siglent-hd"),
        ("Siglent Technologies,SDS814X HD,SDS0,4.8.12.1.1.6.5", "siglent-hd"),
    ],
)
def test_the_identity_picks_the_dialect(identity, name):
    assert dialect_for(identity) is DIALECTS[name]


@pytest.mark.parametrize(
    "identity",
    [
        "KEYSIGHT TECHNOLOGIES,DSO9404A,MY1,06.20",
        "KEYSIGHT TECHNOLOGIES,DSOX91604A,MY1,06.20",
        "Agilent Technologies,DSO1024A,CN1,00.04.06",
        "Agilent Technologies,DSO3102A,CN1,00.04.02",
        "RIGOL TECHNOLOGIES,DP832,DP8,00.01.14",
    ],
)
def test_a_lookalike_with_other_codes_is_refused(identity):
    with pytest.raises(InstrumentError, match="no driver knows"):
        dialect_for(identity)
