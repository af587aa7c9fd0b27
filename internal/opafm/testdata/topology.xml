<?xml version="1.0" encoding="utf-8"?>
<Report>
  <LinkSummary>
    <Link>
      <Rate>100g</Rate>
      <Port><NodeDesc>node00000</NodeDesc><PortNum>1</PortNum></Port>
      <Port><NodeDesc>leaf0</NodeDesc><PortNum>1</PortNum></Port>
    </Link>
    <Link>
      <Port><NodeDesc>=1+2</NodeDesc><PortNum>2</PortNum></Port>
      <Port><NodeGUID>0x0011750101000042</NodeGUID><NodeDesc>far hfi1_0</NodeDesc><PortNum>1</PortNum></Port>
    </Link>
  </LinkSummary>
  <Nodes>
    <FIs>
      <Node><NodeDesc>node00000</NodeDesc><Port><PortNum>1</PortNum><LID>0x20</LID></Port></Node>
      <Node><NodeGUID>0x0011750101000042</NodeGUID><Port><PortNum>1</PortNum><LID>0x21</LID></Port></Node>
    </FIs>
  </Nodes>
</Report>
