"""Writes small tables, each after two bytes of options and one that says how the text is cut."""

from pathlib import Path

TABLES = [
    'a,name,b\n1.5,x,2\n2.5,"x\n""y""",2\n-3e-2,z,NA\n0.30000000000000004,5\'11",+7\n',
    "a;b;;\r\n1,5;2;;\r\n1.234,5;2,5;;\r\n;;\r\n-9;?;;",
    "id,n\n1,2\n9007199254740993,7\n-9223372036854775808,007\n3,\n",
    "id\n18446744073709551615\n7\n9223372036854775808\n",
    'a b\n  1.0  2\n 12.5 -9 \n# note "\n"3" inf\n',
    'x\ty\n1e5\t "a"\n1.7976931348623157e308\tb\r4.9e-324\tc\r1234567890.12345678901234567890\td',
    'a,b,t\n1,2,x\n3,4,"\n5,6,y"\n#1.5,2,z\nTotal,3,w\n',
    'n,say\n1,x\n2,"a \\"b\\""\n3.5,"c"d\n',
]

for index, table in enumerate(TABLES):
    for cuts in (0, 5, 14, 3):
        Path(f"seed-{index}-{cuts}").write_bytes(bytes([0, 16, cuts]) + table.encode())
